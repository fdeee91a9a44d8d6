"""The Gradio Space. It shows what the pipelines answer, and holds no music logic."""
