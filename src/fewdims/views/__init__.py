"""What each figure and sentence shows, worked out once, then drawn by Matplotlib, the page or the terminal.

What is shown: `sample` (rows and colours), `figures` (arrows, ellipses, lines), `charts` (rows in order),
`findings`, `methods` and `tables`.
How it is drawn: `plots` and `panels` on `canvas`; `page` with `pictures`, and `monitoring`, from `templates`;
and `terminal`. `folder` writes all of it.
"""
