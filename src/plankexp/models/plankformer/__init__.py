"""The paper's network: a ViT pyramid under Mask2Former's two decoders, in plain PyTorch."""
