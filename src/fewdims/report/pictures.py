from fewdims.views.pictures import comparison_page, picture_section

__all__ = ["comparison_page", "picture_section"]
