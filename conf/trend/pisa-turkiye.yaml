# Two cycles that come with their plausible values: Türkiye's students in the OECD's PISA public-use files.
# Put the files beside this one, or give their paths with --set cycles.2015.students=PATH.
name: pisa-turkiye
preset: pisa
cycles:
  2015: {students: pisa2015_tur.csv.gz}
  2018: {students: pisa2018_tur.csv.gz}
trend:
  # Illustrative values. To publish, take them from annex A7 of the OECD's PISA 2018 Results (Volume I).
  link_error: {math: 2.33, reading: 3.93, science: 1.51}
