regions: 32
proposals: 100
detections: 30
