# A move from paper to screens: in 2018, equivalent samples took each. `python conf/trend/simulate.py` writes the data.
name: bridge
cycles:
  2015: {students: data/students-2015.parquet, items: data/items-2015.csv}
  2018-paper: {students: data/students-2018.parquet, items: data/items-2018.csv}
  2018-digital: {students: data/students-2018-digital.parquet, items: data/items-2018-digital.csv}
  2021: {students: data/students-2021-digital.parquet, items: data/items-2021-digital.csv}
trend:
  published:
    composite: {mean: 250, sd: 49}
  bridges: {2018-digital: 2018-paper}

students: {id: student}
design: {method: jk2, weight: weight, stratum: stratum, unit: unit, school: school}
scales: data/scales.csv
