why: Lightning takes a set of classes as a policy, but torch does not.
fails: "'set' object is not callable"
