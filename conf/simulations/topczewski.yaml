# Vertical scales under local dependence, multidimensionality and dissimilar reliability (Topczewski, 2013).
# docs/validation.md has the results.
experiment: vertical-scale
replications: 1000
seed: 2013
lake: lake/topczewski
show: pooled
settings:
  students: 1000               # in each grade
  means: [0, 0.7, 1.3, 1.8]
  sds: 1                       # so any shrinkage or expansion is the scale's doing
  items: 30
  common_items: 10
  model: 2PL
  methods: [concurrent, eap]
  tolerance: 0.01              # of the item that moves most; its sampling error is over ten times that
conditions:
  no violation: {}
  low dependence: {testlet_variance: 0.25}
  high dependence: {testlet_variance: 1}
  rising dependence: {testlet_variance: [0, 0.33, 0.67, 1]}
  falling dependence: {testlet_variance: [1, 0.67, 0.33, 0]}
  correlation 0.8: {correlation: 0.8}
  correlation 0.5: {correlation: 0.5}
  rising reliability: {discrimination: [0.6, 0.8, 1, 1.2]}
  falling reliability: {discrimination: [1.2, 1, 0.8, 0.6]}
