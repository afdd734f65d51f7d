# lme4's Rasch model with student and school levels, by the Laplace approximation. Argument: the students.
suppressMessages({library(lme4); library(data.table)})
students <- fread(commandArgs(TRUE)[1])
long <- melt(students, c("student", "school", "sex"), patterns("^item"), variable.name = "item", value.name = "score")
times <- system.time(fit <- glmer(
  score ~ 0 + item + I(sex == 2) + (1 | school) + (1 | student), long, binomial,
  control = glmerControl("nloptwrap", calc.derivs = FALSE)
))
variances <- VarCorr(fit)
answer <- list(
  seconds = times[["elapsed"]], cpu_seconds = times[["user.self"]] + times[["sys.self"]], version = format(packageVersion("lme4")),
  estimate = c(unname(tail(fixef(fit), 1)), variances$school[1], variances$student[1])
)
cat("\n", jsonlite::toJSON(answer, auto_unbox = TRUE, digits = NA), "\n", sep = "")
