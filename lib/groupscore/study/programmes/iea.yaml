# What the studies that the IEA runs have in common. This is no preset: the others name it in `like`.
rules:
  missing_labels: [Omitted or invalid, Omitted, Not administered, Logically not applicable]
  design: {method: jk2-full, variance_values: all}
  scoring: {defaults: {omitted: wrong, not_reached: {calibration: missing, conditioning: wrong}}}
  calibration: {D: 1.7}
  conditioning: {plausible_values: 5}
  # PISA's smallest cell.
  reporting: {suppress: true, min_students: 30, min_schools: 5}
samplings:
  - {weight: TOTWGT, stratum: JKZONE, unit: JKREP, id: IDSTUD, school: IDSCHOOL}
  - {weight: SCHWGT, stratum: JKCZONE, unit: JKCREP}
# Sex, and the books at home in grades 4 and 8.
groups: [ITSEX, ASBG04, BSBG04]
country: IDCNTRY
# Beside ISO 3166.
countries:
  158: Chinese Taipei
  200: Czech Republic
  275: Palestinian National Authority
  344: Hong Kong SAR
  410: Korea
  411: Kosovo
  446: Macao SAR
  891: Serbia
  926: England
  927: Scotland
  928: Northern Ireland
  956: Belgium (Flemish)
  957: Belgium (French)
  3724: Basque Country (Spain)
  5784: Norway (grade 4)
  5788: Norway (grade 8)
  6504: Morocco (grade 6)
  6887: Yemen (grade 6)
  7106: South Africa (grade 6)
  7841: Dubai (UAE)
  7842: Abu Dhabi (UAE)
  7843: Sharjah (UAE)
  9130: Newfoundland and Labrador (Canada)
  9132: Ontario (Canada)
  9133: Quebec (Canada)
  9134: Alberta (Canada)
  9135: British Columbia (Canada)
  9136: Nova Scotia (Canada)
  9352: Iceland (grade 5)
  9470: Malta (Maltese)
  9578: Norway (grade 5)
  10400: Alabama (USA)
  10800: Colorado (USA)
  10900: Connecticut (USA)
  11100: California (USA)
  11200: Florida (USA)
  11800: Indiana (USA)
  12500: Massachusetts (USA)
  12700: Minnesota (USA)
  13700: North Carolina (USA)
  32001: Buenos Aires (Argentina)
  72401: Andalusia (Spain)
  156001: Shanghai (China)
  276001: North Rhine-Westphalia (Germany)
  276005: Schleswig-Holstein (Germany)
  643001: Moscow City (Russian Federation)
  710003: Gauteng (South Africa)
  710004: Western Cape (South Africa)
  724005: Madrid (Spain)
