width: 128
queries: 50
pixel_layers: 2
query_layers: 3
points: 2048
