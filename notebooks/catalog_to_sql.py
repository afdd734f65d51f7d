# Databricks notebook source
# MAGIC %md
# MAGIC # From a catalog's table to SQL
# MAGIC Reads the students from a table, publishes into a schema, and then reads the results by
# MAGIC SQL alone. The study file gives the design, the items and the tables.

# COMMAND ----------

import groupscore

dbutils.widgets.text("study", "", "Study file")
dbutils.widgets.text("students", "", "Students (catalog.schema.table)")
dbutils.widgets.text("lake", "", "Lake (catalog.schema)")

# COMMAND ----------

file, students, lake = map(dbutils.widgets.get, ("study", "students", "lake"))
study = groupscore.Study.load(file, {"lake": lake, "students.path": None, "students.table": students}, spark=spark)
display(study.run())

# COMMAND ----------

# MAGIC %md
# MAGIC ## Read by SQL alone
# MAGIC The views keep to the published run, and move to the next one in a single commit. A dashboard needs no more than
# MAGIC `published_estimates`.

# COMMAND ----------

spark.sql(f"USE {lake}")
display(spark.sql("SELECT * FROM published_estimates ORDER BY `table`, cell, term"))

# COMMAND ----------

# MAGIC %md
# MAGIC Students' views join on `key`. The manual's page on SQL goes on to a mean with its standard error.

# COMMAND ----------

display(
    spark.sql("""
        SELECT run, cycle, count(*) AS students, sum(w.weight) AS weighted
        FROM published_students
        JOIN published_weights w USING (run, cycle, key)
        JOIN published_plausible_values USING (run, cycle, key)
        GROUP BY run, cycle
    """)
)
