"""The search behind `fast` and the lower bound. Paths and the base have closed forms; this chooses all the rest.

Times here leave out the base's training, which is the same in every plan that runs the base at its maxima.
"""
