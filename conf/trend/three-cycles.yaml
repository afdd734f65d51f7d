# Three cycles linked by common items. `python conf/trend/simulate.py` writes the data.
name: three-cycles
cycles:
  2015: {students: data/students-2015.parquet, items: data/items-2015.csv}
  2018: {students: data/students-2018.parquet, items: data/items-2018.csv}
  2021: {students: data/students-2021.parquet, items: data/items-2021.csv}
trend:
  base: 2015
  published:
    number: {mean: 250, sd: 50}
    geometry: {mean: 250, sd: 50}

# These keys serve every cycle.
students: {id: student}
variables:
  sex: {labels: {1: Female, 2: Male}}
design: {method: jk2, weight: weight, stratum: stratum, unit: unit, school: school}
scales: data/scales.csv
conditioning: {main: [sex]}
levels:
  composite: {Basic: 225, Proficient: 275, Advanced: 325}
