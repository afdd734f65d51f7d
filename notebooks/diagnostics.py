# Databricks notebook source
# MAGIC %md
# MAGIC # Diagnostics
# MAGIC What to look at before quoting the last published run. Only summaries are read, never a student's row.

# COMMAND ----------

import groupscore
import matplotlib.pyplot as plt

dbutils.widgets.text("study", "", "Study file")
dbutils.widgets.text("lake", "", "Lake (catalog.schema; empty: the study's)")

# COMMAND ----------

file, lake = map(dbutils.widgets.get, ("study", "lake"))
study = groupscore.Study.load(file, {"lake": lake} if lake else {}, spark=spark)
display(study.export("runs"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Items
# MAGIC The lowest slopes come first. A slope near or below zero often means a wrong key.

# COMMAND ----------

items = study.export("items").sort_values("a")
display(items[["item", "subscale", "model", "n", "a", "a_se", "b", "b_se", "c", "estimated"]])
display(items.plot())

# COMMAND ----------

# MAGIC %md
# MAGIC ## Responses
# MAGIC The percentage of each item's responses of each kind, unweighted. Many not reached means too little time.

# COMMAND ----------

counts = study.export("outcomes").pivot_table("students", "item", "kind", aggfunc="sum", fill_value=0)
responses = 100 * counts.div(counts.sum(axis=1), axis=0)
display(responses.reset_index())

# COMMAND ----------

# MAGIC %md
# MAGIC ## Background variables
# MAGIC The percentage of students, unweighted, with no valid value.

# COMMAND ----------

variables = study.export("variables")
missing = variables["declared_missing"] + variables["empty"]
variables["percent_missing"] = 100 * missing / (missing + variables["valid"])
worst = variables.nlargest(20, "percent_missing")
display(worst[["variable", "label", "valid", "percent_missing"]])

figure, axes = plt.subplots(figsize=(7, 1.5 + 0.25 * len(worst)), layout="constrained")
axes.barh(worst["variable"], worst["percent_missing"])
axes.set(xlabel="Percent missing", xlim=(0, 100))
axes.invert_yaxis()
plt.close(figure)  # or the end of the cell would show it again
display(figure)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Conditioning models
# MAGIC A model with a `flag` gave no plausible values. A singular residual covariance is usual with many components.

# COMMAND ----------

display(study.export("models"))
