"""Our segmenter: queries start from a dense seed map, so no matcher is needed."""
