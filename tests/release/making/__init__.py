"""The parts of `make_fixtures`. They run on commit e868aab, so their imports follow no rename.

Import sorting is off here, since it takes a module that has moved for a third party's.
"""
