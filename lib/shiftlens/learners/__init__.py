"""Whatever is trained, behind one seam: training rows, weights and a seed in, scores for any rows out."""
