# An adaptive test in autumn, winter and spring. Nobody sees an item twice.
seed: 1
bank: {items: 400}
sample: {schools: 60, students: 20}
test:
  kind: adaptive
  length: 25
  shortest: 8
  se: 0.3
  content: content
  shares: {number: 0.4, algebra: 0.2, geometry: 0.2, data: 0.2}
  exposure: 0.25
occasions: {count: 3, growth: 0.25, growth_sd: 0.15}
