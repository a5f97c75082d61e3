"""Images, taxonomy, dataset layouts, cut-outs and the demo."""
