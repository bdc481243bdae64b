"""dshslim inside a running DSH: the plugin in `js/`, its installer, and the operations that it asks for."""
