"""The population model: a latent regression of all subscales on the background, and plausible values from it.

`conditioning.condition` is the way in. It takes these steps, and `model` has what goes in and what comes out.

1. Predictors: `contrasts` codes the variables, `blocks` joins them to the responses, and `components` makes a basis;
   `design` does all three. `selection` then promotes the terms that matter, by `score_tests` of the `screening` sums
   on what a `sweep` leaves, and `shared_terms` pools the jurisdictions' evidence.
2. The normal fit: `regression` has the loop. Each pass finds the students' posteriors (`likelihood`, `posterior`,
   `integration`) and then moves the parameters (`updates`, `scoring_step`). `methods` names the combinations.
3. Spread and shape: `shape` has the model, `shape_priors` what it may grow by, and `shape_fit` estimates it.
   `shape_search` chooses among shapes, with `class_starts` for the latent classes. A pass builds a `shaped_posterior`
   from the normal one and the `common_factor`, with any `bunching`.
4. Draws: `plausible_values` draws the parameters, and `draws` or `shaped_draws` the students, less a `narrowing`.
   `refits` repeats the fit in replicates.
5. What tables check their cells by: each student's `own_evidence`, and the `reach` of the test.
6. Students who come later: a `scoring_model` keeps the predictors and the `drawn_model`, and `late_students` uses it.
"""
