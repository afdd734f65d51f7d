# State samples of a national assessment. `python conf/standards/simulate.py FOLDER` writes this study and its data.
name: standards
lake: lake
seed: 7
students: {path: students.parquet, id: student}
design: {method: jk2, weight: weight, stratum: stratum, unit: unit, school: school, jurisdiction: state}
items: items.csv
scales: scales.csv
calibration: {parameters: given}
conditioning: {main: [poor, disabled], components: none}
levels:
  composite: {Basic: 215, Proficient: 260, Advanced: 305}
