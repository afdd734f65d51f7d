# Databricks notebook source
# MAGIC %md
# MAGIC # States and the nation
# MAGIC Each state's mean in the last published run, and whether it differs from the nation's.

# COMMAND ----------

import groupscore

dbutils.widgets.text("study", "", "Study file")
dbutils.widgets.text("lake", "", "Lake (catalog.schema; empty: the study's)")
dbutils.widgets.text("score", "composite", "Score")
dbutils.widgets.text("state", "state", "State column")
dbutils.widgets.dropdown("significance", "0.05", ["0.01", "0.05", "0.1"], "Significance level")

# COMMAND ----------

file, lake, score, state = map(dbutils.widgets.get, ("study", "lake", "score", "state"))
significance = float(dbutils.widgets.get("significance"))
study = groupscore.Study.load(file, {"lake": lake} if lake else {}, spark=spark)

nation = study.estimate(score)
states = study.estimate(score, by=state)
display(nation)
display(states)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Against the nation
# MAGIC A state is part of the nation, and the test allows for that. `p` is adjusted for the number of states, so judge
# MAGIC by it and not by whether an interval crosses zero. The chart's stars keep to the study's `reporting.confidence`.

# COMMAND ----------

tests = study.compare(score, by=state, against="nation")
tests["verdict"] = "no clear difference"
tests.loc[(tests["p"] < significance) & (tests["estimate"] > 0), "verdict"] = "above the nation"
tests.loc[(tests["p"] < significance) & (tests["estimate"] < 0), "verdict"] = "below the nation"
tests.loc[tests["p"].isna(), "verdict"] = "not tested"
display(tests)

# COMMAND ----------

display(tests.plot())
