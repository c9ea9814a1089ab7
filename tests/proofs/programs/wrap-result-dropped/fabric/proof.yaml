why: The bare model trains, and nothing averages its gradients.
fails: the ranks have drifted apart
fix: safe
family: lightning
