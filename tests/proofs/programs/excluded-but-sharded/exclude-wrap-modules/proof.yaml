why: A layer that the policy leaves out is sharded by the unit around it.
fails: the table is a slice
