# Databricks notebook source
# MAGIC %md
# MAGIC # Late deliveries
# MAGIC Scores students who arrive after a run, under its items and population model, without running it again. Name a
# MAGIC study that has been run, and a Delta table of late students with the columns of its student file.

# COMMAND ----------

import groupscore
from pyspark.sql.functions import struct

dbutils.widgets.text("study", "", "Study file")
dbutils.widgets.text("lake", "", "Lake (catalog.schema; empty: the study's)")
dbutils.widgets.text("late", "", "Table of late students")
dbutils.widgets.text("scored", "", "Table to write")
dbutils.widgets.text("checkpoint", "", "Folder for the stream's checkpoint")
dbutils.widgets.text("score", "composite", "Score")

# COMMAND ----------

file, lake, late, scored, checkpoint, score = map(
    dbutils.widgets.get, ("study", "lake", "late", "scored", "checkpoint", "score")
)
study = groupscore.Study.load(file, {"lake": lake} if lake else {}, spark=spark)
posterior, student = groupscore.spark.posterior_udf(study), study.settings.students.id

# COMMAND ----------

# MAGIC %md
# MAGIC ## In a DataFrame
# MAGIC The UDF takes the whole row as a struct, with the raw response codes. It gives each score's posterior mean, its
# MAGIC SD and its plausible values. Read `flag` before using a row.

# COMMAND ----------

students = spark.table(late).withColumn("posterior", posterior(struct("*")))
display(students.select(student, f"posterior.{score}_mean", f"posterior.{score}_sd").limit(1000).toPandas())

# COMMAND ----------

# MAGIC %md
# MAGIC ## In SQL

# COMMAND ----------

spark.udf.register("posterior", posterior)
spark.table(late).createOrReplaceTempView("late")
flags = spark.sql("""
    SELECT posterior.flag, count(*) AS students
    FROM (SELECT posterior(struct(*)) AS posterior FROM late)
    GROUP BY posterior.flag ORDER BY students DESC
""")
display(flags.toPandas())

# COMMAND ----------

# MAGIC %md
# MAGIC ## As they arrive
# MAGIC This scores the rows that are new since the checkpoint, and stops. Without `trigger` it waits for more.
# MAGIC The UDF keeps the run from which it was made, so start the stream again after a new run. With `errors="flag"`,
# MAGIC a wrong row gets no scores and a flag that says why, and does not stop the stream.

# COMMAND ----------

tolerant = groupscore.spark.posterior_udf(study, errors="flag")
arriving = spark.readStream.table(late).withColumn("posterior", tolerant(struct("*")))
writer = arriving.select(student, "posterior.*").writeStream.format("delta").option("checkpointLocation", checkpoint)
writer.trigger(availableNow=True).toTable(scored).awaitTermination()
display(spark.table(scored).select(student, f"{score}_mean", f"{score}_sd", "flag").limit(1000).toPandas())
