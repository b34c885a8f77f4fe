"""The inside of the template language. Other packages use `wf_defs.spec.templates`."""
