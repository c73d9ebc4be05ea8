"""What the tests share: toy models, a real ComfyUI and a browser."""
