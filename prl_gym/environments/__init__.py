"""Models as Gymnasium environments."""
