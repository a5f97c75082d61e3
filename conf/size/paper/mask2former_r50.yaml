defaults:
  - paper/plankformer@_here_
