# Does the way of testing matter to group results? Four tests of 18 items from one bank. See docs/planning.md.
experiment: design
replications: 50
seed: 9
lake: lake
settings:
  bank: {items: 200}
  population: {minority_gap: -0.5}
  sample: {schools: 60, students: 20}
conditions:
  booklets: {test: {kind: booklets, length: 18}}
  forms: {test: {kind: forms, length: 18, forms: 3}}
  multistage: {test: {kind: multistage, length: 18, modules: [1, 2, 3]}}
  adaptive: {test: {kind: adaptive, length: 18, content: content, exposure: 0.3}}
