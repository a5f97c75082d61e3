# The paper's proposed method, on real backgrounds: the "Family, blur" row of its Tables 2 and 3.
defaults:
  - override /preset: paper
  - override /pretrain: mae
