# Direct estimation against plausible values, joint against separate errors, and percentiles under skewed ability
# (Aitkin and Aitkin, 2004 and 2005). docs/validation.md has the results.
experiment: latent-regression
replications: 300
seed: 2005
lake: lake/aitkin
settings:
  schools: 50
  students: 20                 # in each school
  items: 12
  model: 2PL
conditions:
  estimated items:
    known_items: 2             # they fix the scale
    methods: [joint, separate, separate without schools, pv, pv unconditioned]
  skewed ability:
    skewness: -1
    methods: [normal, pv, skewed, points]
    replications: 100
