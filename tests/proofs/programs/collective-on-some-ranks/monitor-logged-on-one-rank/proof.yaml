why: Only rank 0 has the metric, so only it joins the vote on whether to save.
hangs: trainer.fit(
family: lightning
