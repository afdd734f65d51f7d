title: PISA
rules:
  missing_labels: [Valid Skip, Not Applicable, N/A, Invalid, No Response, Missing]
  design: {method: fay, fay: 0.5, variance_values: all}
  reporting: {suppress: true, min_students: 30, min_schools: 5}
  scoring: {defaults: {omitted: wrong, not_reached: missing}}
  calibration: {D: 1.7}
  conditioning: {plausible_values: 10}
samplings:
  # No count: fewer of Fay's 80 replicates give a noisier variance, but not a smaller one.
  - {weight: W_FSTUWT, replicates: [W_FSTURWT*, W_FSTR*], id: [CNTSTUID, STIDSTD], school: [CNTSCHID, SCHOOLID]}
# Sex and immigrant background.
groups: [ST004D01T, IMMIG]
country: [CNT, CNTRYID]
# Beside ISO 3166.
countries:
  HKG: Hong Kong (China)
  KOR: Korea
  KSV: Kosovo
  MAC: Macao (China)
  PSE: Palestinian Authority
  QAZ: Baku (Azerbaijan)
  QCH: B-S-J-G (China)
  QCI: B-S-J-Z (China)
  QCN: Shanghai (China)
  QCY: Cyprus
  QMC: Moscow City (Russia)
  QMR: Moscow Region (Russia)
  QRS: Perm (Russia)
  QRT: Tatarstan (Russia)
  TAP: Chinese Taipei
  YUG: Yugoslavia
needs_link_error: true
# By the later cycle. The errors for 2015 and 2018 were read from EdSurvey 4.0, and those for 2022 from a public
# transcription of the table.
link_sources:
  2015: OECD, PISA 2015 Results, Volume I
  2018: OECD, PISA 2018 Results, Volume I, annex A7
  2022: OECD, PISA 2022 Technical Report, table 14.A.19
scores:
  math:
    patterns: PV*MATH
    levels: &math
      {Level 1c: 233.17, Level 1b: 295.47, Level 1a: 357.77, Level 2: 420.07, Level 3: 482.38, Level 4: 544.68,
       Level 5: 606.99, Level 6: 669.30}
    link_errors:
      2015: {2003: 5.6080, 2006: 3.511, 2009: 3.7853, 2012: 3.5462}
      2018: {2003: 2.80, 2006: 3.18, 2009: 3.54, 2012: 3.34, 2015: 2.33}
      2022: {2003: 5.55, 2006: 4.09, 2009: 4.28, 2012: 3.58, 2015: 2.74, 2018: 2.24}
  reading:
    patterns: PV*READ
    levels: &reading
      {Level 1c: 189.33, Level 1b: 262.04, Level 1a: 334.75, Level 2: 407.47, Level 3: 480.18, Level 4: 552.89,
       Level 5: 625.61, Level 6: 698.32}
    link_errors:
      2015: {2000: 6.8044, 2003: 5.3907, 2006: 6.6064, 2009: 3.4301, 2012: 5.2535}
      2018: {2000: 4.04, 2003: 7.77, 2006: 5.24, 2009: 3.52, 2012: 3.74, 2015: 3.93}
      2022: {2000: 6.67, 2003: 5.25, 2006: 8.56, 2009: 4.66, 2012: 6.01, 2015: 3.63, 2018: 1.47}
  science:
    patterns: PV*SCIE
    levels: &science
      {Level 1b: 260.54, Level 1a: 334.94, Level 2: 409.54, Level 3: 484.14, Level 4: 558.73, Level 5: 633.33,
       Level 6: 707.93}
    link_errors:
      2015: {2006: 4.4821, 2009: 4.5016, 2012: 3.9228}
      2018: {2006: 3.47, 2009: 3.59, 2012: 4.01, 2015: 1.51}
      2022: {2006: 3.68, 2009: 5.92, 2012: 5.20, 2015: 1.38, 2018: 1.61}
  financial_literacy:
    patterns: PV*FLIT
    levels: {Level 1: 325.57, Level 2: 400.33, Level 3: 475.10, Level 4: 549.86, Level 5: 624.63}
    link_errors:
      2015: {2012: 5.3309}
      2018: {2012: 5.55, 2015: 9.37}
      2022: {2012: 4.05, 2015: 3.47, 2018: 2.20}
  math_change: {patterns: [PV*MCCR, PV*MACC], levels: *math, drawn_with: math_content}
  math_quantity: {patterns: [PV*MCQN, PV*MACQ], levels: *math, drawn_with: math_content}
  math_space: {patterns: [PV*MCSS, PV*MACS], levels: *math, drawn_with: math_content}
  math_uncertainty: {patterns: [PV*MCUD, PV*MACU], levels: *math, drawn_with: math_content}
  math_employing: {patterns: [PV*MPEM, PV*MAPE], levels: *math, drawn_with: math_processes}
  math_formulating: {patterns: [PV*MPFS, PV*MAPF], levels: *math, drawn_with: math_processes}
  math_interpreting: {patterns: [PV*MPIN, PV*MAPI], levels: *math, drawn_with: math_processes}
  math_reasoning: {patterns: PV*MPRE, levels: *math, drawn_with: math_processes}
  reading_locating: {patterns: PV*RCLI, levels: *reading, drawn_with: reading_processes}
  reading_understanding: {patterns: PV*RCUN, levels: *reading, drawn_with: reading_processes}
  reading_evaluating: {patterns: PV*RCER, levels: *reading, drawn_with: reading_processes}
  reading_single_text: {patterns: PV*RTSN, levels: *reading, drawn_with: reading_texts}
  reading_multiple_texts: {patterns: PV*RTML, levels: *reading, drawn_with: reading_texts}
  science_explaining: {patterns: PV*SCEP, levels: *science, drawn_with: science_competencies}
  science_evaluating: {patterns: PV*SCED, levels: *science, drawn_with: science_competencies}
  science_interpreting: {patterns: PV*SCID, levels: *science, drawn_with: science_competencies}
  science_content: {patterns: PV*SKCO, levels: *science, drawn_with: science_knowledge}
  science_procedural: {patterns: PV*SKPE, levels: *science, drawn_with: science_knowledge}
  science_physical: {patterns: PV*SSPH, levels: *science, drawn_with: science_systems}
  science_living: {patterns: PV*SSLI, levels: *science, drawn_with: science_systems}
  science_earth: {patterns: PV*SSES, levels: *science, drawn_with: science_systems}
  # The subscales of the cycles up to 2009, by their columns' names.
  read1: {patterns: PV*READ1, levels: *reading, drawn_with: reading_processes}
  read2: {patterns: PV*READ2, levels: *reading, drawn_with: reading_processes}
  read3: {patterns: PV*READ3, levels: *reading, drawn_with: reading_processes}
  read4: {patterns: PV*READ4, levels: *reading, drawn_with: reading_texts}
  read5: {patterns: PV*READ5, levels: *reading, drawn_with: reading_texts}
  math1: {patterns: PV*MATH1, levels: *math, drawn_with: math_content}
  math2: {patterns: PV*MATH2, levels: *math, drawn_with: math_content}
  math3: {patterns: PV*MATH3, levels: *math, drawn_with: math_content}
  math4: {patterns: PV*MATH4, levels: *math, drawn_with: math_content}
  eps: {patterns: PV*EPS, levels: *science, drawn_with: science_competencies}
  isi: {patterns: PV*ISI, levels: *science, drawn_with: science_competencies}
  use: {patterns: PV*USE, levels: *science, drawn_with: science_competencies}
  collaborative_problem_solving:
    patterns: PV*CLPS
    levels: {Level 1: 340, Level 2: 440, Level 3: 540, Level 4: 640}
