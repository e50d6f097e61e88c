"""What each figure and sentence shows, worked out once, then drawn by Matplotlib, the page or the terminal.

What is shown: `sample` (rows and colours), `figures` (arrows, ellipses, lines), `findings` and `tables`.
How it is drawn: `plots` on `canvas`, `page` with `pictures` and `templates`, and `terminal`.
"""
