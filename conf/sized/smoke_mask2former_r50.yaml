defaults:
  - smoke_plankformer
