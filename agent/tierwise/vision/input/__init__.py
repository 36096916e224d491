"""From a frame to the model's input tensor."""
