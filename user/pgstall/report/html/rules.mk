# SPDX-License-Identifier: MIT

# From libjs-dygraphs. They are built into the program, so that a page needs nothing else.
DYGRAPHS ?= /usr/share/javascript/dygraphs
DYGRAPHS_DOC ?= /usr/share/doc/libjs-dygraphs

$(call objects,user/pgstall/report/html/page.c): PART_FLAGS := -Wa,-I$(DYGRAPHS) -Wa,-I$(DYGRAPHS_DOC)
$(call objects,user/pgstall/report/html/page.c): \
	$(wildcard $(addprefix user/pgstall/report/html/*.,html css js)) \
	$(addprefix $(DYGRAPHS)/,dygraph.min.js dygraph.css extras/synchronizer.js)

$(DYGRAPHS)/%:
	$(error $@ is missing: install libjs-dygraphs, or set DYGRAPHS)
