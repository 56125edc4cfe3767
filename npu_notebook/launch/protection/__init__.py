"""The throwaway view of the files in which a trial run takes place.

`trial` is the parent's side. The other modules run in the keeper, a small process between the parent and the program.
"""
