# The NAEP Primer: 2005 grade 8 mathematics. README.md in this folder says where to get the student file.
name: naep-2005-mathematics
lake: lake
preset: naep
seed: 2005
students:
  path: M36NT2PM.dat.gz        # its layout, M36NT2PM.fr2, lies beside it
  where: {RPTSAMP: [1]}
design:
  weight: ORIGWT
  replicates: SRWT*
  stratum: REPGRP1
  unit: JKUNIT
  school: SCRPSU
items: items.csv
scales: scales.csv
calibration:
  parameters: given
conditioning:
  main: [DSEX, SDRACEM, PARED, IEP, LEP]
  components: all
  exclude: [REPGRP2, SMSRSWT]  # a stratum and a weight
scores:
  official: MRPCM*
levels:
  composite: {Basic: 262, Proficient: 299, Advanced: 333}
  official: {Basic: 262, Proficient: 299, Advanced: 333}
tables:
  - {score: composite, statistic: mean}
  - {score: composite, statistic: sd}
  - {score: composite, statistic: levels}
  - {score: composite, statistic: mean, by: [DSEX]}
  - {score: composite, statistic: mean, by: [SDRACEM]}
  - {score: composite, statistic: mean, by: [PARED]}
  - {score: composite, statistic: mean, by: [IEP]}
  - {statistic: percent, by: [SDRACEM]}
