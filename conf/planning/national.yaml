# A national sample in balanced booklets, from a simulated frame and bank.
seed: 1
frame: {schools: 5000}
bank: {items: 300}
population:
  school_share: 0.2
  effects: {sector=private: 0.4, region=1: -0.3}
  minority_gap: -0.5
sample:
  schools: 150
  students: 25
  strata: [region]
  sort: [sector]
  oversample: {sector=private: 2}
  oversample_minority: 2
  school_response: 0.9
  student_response: 0.94
  minority_response: 0.85
  exclusion: 0.03
test: {kind: booklets, blocks: 7, per_booklet: 3, length: 30}
