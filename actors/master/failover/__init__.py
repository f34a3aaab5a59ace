"""A group of masters: one leads, the others follow its log, and etcd says which is which."""
