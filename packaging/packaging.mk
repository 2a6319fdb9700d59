# `make install`, `make uninstall` and `make deb`.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
SYSTEM_UNIT_DIR ?= $(PREFIX)/lib/systemd/system
# systemd looks here under /usr, /usr/local and ~/.local alike.
USER_UNIT_DIR ?= $(DATADIR)/systemd/user

COMPLETION_DIR = $(DATADIR)/bash-completion/completions
FILL_IN = sed -e 's|/usr/local/bin|$(BINDIR)|' \
	$(foreach name,LIBDIR INCLUDEDIR VERSION CLIENT_LIBS,-e 's|@$(name)@|$($(name))|')

# Everything that is installed. $(1) names the action on each: $(1)_KIND,SOURCE,DESTINATION.
define each_installed
$(call $(1)_program,$(BUILD)/tkd,$(BINDIR)/tkd)
$(call $(1)_program,$(BUILD)/tkctl,$(BINDIR)/tkctl)
$(call $(1)_file,$(BUILD)/$(SONAME),$(LIBDIR)/$(SONAME))
$(call $(1)_link,$(SONAME),$(LIBDIR)/libtkclient.so)
$(call $(1)_file,$(BUILD)/libtkclient.a,$(LIBDIR)/libtkclient.a)
$(call $(1)_file,client/lib/tkclient.h,$(INCLUDEDIR)/tkclient.h)
$(call $(1)_text,packaging/tkclient.pc.in,$(LIBDIR)/pkgconfig/tkclient.pc)
$(call $(1)_text,systemd/system/tkd.service,$(SYSTEM_UNIT_DIR)/tkd.service)
$(call $(1)_text,systemd/system/tkd.service,$(SYSTEM_UNIT_DIR)/tkd@.service)
$(call $(1)_file,systemd/system/tkd@.service.d/device.conf,$(SYSTEM_UNIT_DIR)/tkd@.service.d/device.conf)
$(call $(1)_file,systemd/system/tkd.socket,$(SYSTEM_UNIT_DIR)/tkd.socket)
$(call $(1)_file,systemd/system/tkd.socket,$(SYSTEM_UNIT_DIR)/tkd@.socket)
$(call $(1)_file,systemd/system/tkd-frigate.service,$(SYSTEM_UNIT_DIR)/tkd-frigate.service)
$(call $(1)_file,systemd/system/tkd-serve.service,$(SYSTEM_UNIT_DIR)/tkd-serve.service)
$(call $(1)_text,systemd/user/tkd.service,$(USER_UNIT_DIR)/tkd.service)
$(call $(1)_file,systemd/user/tkd.socket,$(USER_UNIT_DIR)/tkd.socket)
$(call $(1)_file,systemd/sysusers.conf,$(PREFIX)/lib/sysusers.d/tkd.conf)
$(call $(1)_page,packaging/man/tkctl.1.in,$(DATADIR)/man/man1/tkctl.1)
$(call $(1)_page,packaging/man/tkclient.3.in,$(DATADIR)/man/man3/tkclient.3)
$(call $(1)_page,packaging/man/tkd.8.in,$(DATADIR)/man/man8/tkd.8)
$(call $(1)_file,packaging/completion.bash,$(COMPLETION_DIR)/tkctl)
$(call $(1)_link,tkctl,$(COMPLETION_DIR)/tkd)
endef

install_program = install -D -m 755 $(1) '$(DESTDIR)$(2)'
install_file = install -D -m 644 $(1) '$(DESTDIR)$(2)'
install_text = $(FILL_IN) $(1) | $(call install_file,/dev/stdin,$(2))
install_page = page=$$(PATH='$(abspath $(BUILD))':$$PATH awk -v version=$(VERSION) \
	-f packaging/man/expand.awk $(1)) && printf '%s\n' "$$page" | $(call install_file,/dev/stdin,$(2))
install_link = ln -sf $(1) '$(DESTDIR)$(2)'
$(foreach kind,program file text page link,$(eval remove_$(kind) = $$(RM) '$$(DESTDIR)$$(2)'))
UPDATE_LINKER_CACHE = [ -n '$(DESTDIR)' ] || [ "$$(id -u)" != 0 ] || ldconfig

.PHONY: install uninstall deb

# The provider needs a download, so it is installed only if it has been asked for, now or before.
WANTED_PROVIDER := $(if $(filter provider,$(MAKECMDGOALS))$(wildcard $(PROVIDER)),$(PROVIDER))
INSTALLED_PROVIDER = $(LIBDIR)/$(notdir $(PROVIDER))

install: all $(WANTED_PROVIDER) ## Install under PREFIX (/usr/local), or stage under DESTDIR
	$(call each_installed,install)
	$(if $(WANTED_PROVIDER),$(call install_file,$(PROVIDER),$(INSTALLED_PROVIDER)))
	$(UPDATE_LINKER_CACHE)

uninstall: ## Remove what `make install` put there
	$(call each_installed,remove)
	$(call remove_file,,$(INSTALLED_PROVIDER))
	$(UPDATE_LINKER_CACHE)

deb: $(ORT_HEADER) ## Install missing packages, then build Debian packages in build/deb
	@.ci/install-packages build deb
	@ORT_INCLUDE='$(abspath $(ORT_INCLUDE))' packaging/build-deb.sh $(VERSION) '$(BUILD)/deb'
