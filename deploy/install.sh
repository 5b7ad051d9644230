#!/bin/bash
# Install or upgrade the gateway on Raspberry Pi OS or Debian 12 or 13.
#
#   sudo deploy/install.sh [OPTIONS]    in a checkout, with a network
#   sudo ./install.sh [OPTIONS]         in an unpacked bundle, with none
#
# Configuration, models, history and passwords are kept. --no-broker leaves Mosquitto out, and
# --no-dashboard leaves out the web server, which listens on port 8080.
set -euo pipefail
umask 022
export DEBIAN_FRONTEND=noninteractive PATH=/usr/sbin:/usr/bin:/sbin:/bin

source_directory=$(dirname "$(readlink -f "$0")")
program=/opt/fieldcast
data=/var/lib/fieldcast
broker=/etc/mosquitto
with_broker=yes
with_dashboard=yes
release=

fail() { echo "error: $*" >&2; exit 1; }
is_bundle() { [[ -d $source_directory/libraries ]]; }
has_package() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }
has_systemd() { [[ -d /run/systemd/system ]]; }
generate_password() { python3 -c 'import secrets; print(secrets.token_hex(12))'; }

apt_install() {
  local package missing=()
  for package; do has_package "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  local sources=()
  if is_bundle; then
    # As a repository, so that apt takes only what this system lacks.
    cp -r "$source_directory/packages/$target" "$scratch/packages"
    mkdir -p "$scratch/lists/partial"
    echo "deb [trusted=yes] file:$scratch/packages ./" >"$scratch/sources.list"
    sources=(-o "Dir::Etc::sourcelist=$scratch/sources.list" -o Dir::Etc::sourceparts=-
      -o "Dir::State::lists=$scratch/lists" -o APT::Sandbox::User=root)
  fi
  echo "Installing ${missing[*]}"
  apt-get "${sources[@]}" update -qq
  apt-get "${sources[@]}" -o DPkg::Lock::Timeout=300 install -qq --no-install-recommends \
    --no-remove -o DPkg::Options::=--force-confold "${missing[@]}" >/dev/null
}

# Each version gets its own directory, so the running one stays intact until the new one works.
build_release() {
  mkdir -p $program
  release=$(mktemp -d $program/release-XXXXXX)
  chmod 755 "$release"
  if is_bundle; then
    [[ -d $source_directory/libraries/$target ]] ||
      fail "this system is $target, and the bundle is for: $(cd "$source_directory/libraries" && echo *)." \
        "Make another bundle with --arch and --release, or install from a checkout."
    python3 -m venv --without-pip "$release"
    cp -r "$source_directory/libraries/$target/." "$release"/lib/python3*/site-packages/
    python3 -m compileall -q -j 0 -x '/tests/|/fieldcast_(train|export)/' "$release/lib"
  elif [[ $target == bookworm-armhf ]]; then
    # Listed explicitly: under a 64-bit kernel pip would look for LiteRT, which has no 32-bit build.
    apt_install python3-venv python3-dev gcc python3-numpy python3-pil
    python3 -m venv --system-site-packages "$release"
    "$release/bin/pip" install -q --no-deps "$source_directory/.." msgspec paho-mqtt tflite-runtime==2.14.0
    "$release/bin/pip" install -q flask waitress prometheus-client apprise
  elif [[ $target == *-armhf ]]; then
    fail "no model runtime exists for $target. Use 64-bit Raspberry Pi OS, or 32-bit Bookworm."
  else
    apt_install python3-venv
    python3 -m venv "$release"
    "$release/bin/pip" install -q "$source_directory/..[image,web]"
  fi
  chmod -R a+rX,go-w "$release"
}

prepare_data() {
  apt_install passwd
  id fieldcast &>/dev/null ||
    useradd --system --user-group --home-dir $data --shell /usr/sbin/nologin fieldcast
  install -d -o fieldcast -g fieldcast -m 750 $data
  [[ -e $data/gateway.toml ]] ||
    install -o fieldcast -g fieldcast -m 640 "$source_directory/gateway.toml" $data/gateway.toml
}

record_broker_files() {
  install -D -m 644 -t $broker/fieldcast-shipped "$source_directory"/mosquitto/fieldcast.{acl,conf}
}

# Apply the changes between the previously shipped files and these, and keep the user's edits.
upgrade_broker() {
  [[ -e $broker/conf.d/fieldcast.conf ]] || return 0
  local base=$broker/fieldcast-shipped file changed=no
  local files=("$broker/fieldcast.acl" "$broker/conf.d/fieldcast.conf")
  [[ -d $base ]] || base=$source_directory/mosquitto/0.1.0  # that release kept no copy
  for file in "${files[@]}"; do
    [[ -e $file ]] || continue
    python3 "$source_directory/mosquitto/merge.py" \
      "$base/${file##*/}" "$source_directory/mosquitto/${file##*/}" "$file" >"$scratch/merged"
    cmp -s "$scratch/merged" "$file" && continue
    cp -p "$file" "$file.previous"
    cp -p "$file" "$file.next"  # for its owner and mode
    cat "$scratch/merged" >"$file.next"
    sync "$file.next" && mv "$file.next" "$file"
    echo "Updated $file, and kept your edits. The old file is $file.previous"
    changed=yes
  done
  record_broker_files
  if [[ $changed == yes ]] && has_systemd; then
    systemctl restart mosquitto ||
      fail "Mosquitto rejected the updated files. See: journalctl -u mosquitto"
  fi
}

# The marker file lets the next run complete an interrupted set-up. A Mosquitto that this script
# did not install is never modified.
install_broker() {
  if [[ -e $broker/conf.d/fieldcast.conf ]]; then
    return
  elif [[ ! -e $broker/fieldcast.unfinished ]]; then
    if [[ -e $broker/mosquitto.conf ]] || command -v mosquitto >/dev/null; then
      echo "Mosquitto is already here, and its configuration is left alone."
      echo "If it needs a login, put that under [broker] in $data/gateway.toml."
      return
    elif is_bundle && [[ ! -d $source_directory/packages/$target ]]; then
      echo "This bundle contains no broker. Name yours under [broker] in $data/gateway.toml."
      return
    fi
    install -D /dev/null $broker/fieldcast.unfinished
  fi
  apt_install mosquitto mosquitto-clients

  local gateway_password
  gateway_password=$(generate_password)
  install -o fieldcast -g fieldcast -m 600 <(echo "$gateway_password") $data/broker-password
  install -m 600 <(printf 'sensor:%s\ncontroller:%s\n' "$(generate_password)" "$(generate_password)") \
    $broker/fieldcast.logins
  install -m 600 <(cat $broker/fieldcast.logins; echo "fieldcast:$gateway_password") "$scratch/passwords"
  mosquitto_passwd -U "$scratch/passwords"
  install -o mosquitto -g mosquitto -m 600 "$scratch/passwords" $broker/fieldcast.passwords
  install -o mosquitto -g mosquitto -m 600 "$source_directory/mosquitto/fieldcast.acl" $broker/
  # Only a gateway.toml that names no broker of its own is meant for this one.
  grep -Eq '^\s*(url|username|password_\w+)\s*=' $data/gateway.toml ||
    sed -i '/^\[broker\]/a username = "fieldcast"\npassword_file = "broker-password"' \
      $data/gateway.toml
  install -m 644 "$source_directory/mosquitto/fieldcast.conf" $broker/conf.d/
  record_broker_files
  rm $broker/fieldcast.unfinished
  if has_systemd; then systemctl restart mosquitto; fi
  echo "Logins for sensors and controllers are in $broker/fieldcast.logins"
}

verify_release() {
  setpriv --reuid fieldcast --regid fieldcast --clear-groups "$release/bin/python" -I -c '
import pathlib, sys
from fieldcast_edge import config_file, errors, runtime, starters
try:
    config_file.load(pathlib.Path(sys.argv[1]))
    for file in pathlib.Path(starters.__path__[0]).glob("*.tflite"):
        runtime.load(file).verify()
except errors.FieldcastError as error:
    sys.exit(f"error: {error}")
' $data/gateway.toml || fail "the new version failed its check, and was not activated."
}

activate_release() { ln -sfn "$1" $program/next && sync -f $program && mv -T $program/next $program/current; }

switch_to_release() {
  local previous
  previous=$(readlink $program/current || true)
  activate_release "$release"
  install -m 755 "$source_directory/fieldcast-edge" /usr/local/bin/
  install -D -m 644 "$source_directory/fieldcast.service" /etc/systemd/system/fieldcast.service
  if command -v systemctl >/dev/null; then systemctl enable --quiet fieldcast; fi
  if ! has_systemd; then
    echo "systemd isn't running, so the gateway starts at the next boot."
  elif ! { systemctl daemon-reload && systemctl restart fieldcast; }; then
    journalctl --unit fieldcast --lines 15 --no-pager >&2
    [[ $previous ]] || fail "the gateway didn't start. Its log is above."
    activate_release "$previous"
    systemctl restart --no-block fieldcast
    fail "the new version didn't start, so the previous one is restored. The log is above."
  fi
}

install_dashboard() {
  local unit=fieldcast-dashboard is_new=no
  if [[ ! -s $data/dashboard-password ]]; then
    install -o fieldcast -g fieldcast -m 600 <(generate_password) $data/dashboard-password
  fi
  [[ -e $data/alerts.txt ]] || install -o fieldcast -g fieldcast -m 600 \
    <(echo "# One Apprise URL per line. Then run: sudo fieldcast-edge test-alert") $data/alerts.txt
  # An upgrade does not enable a unit that the user has disabled.
  [[ -e /etc/systemd/system/$unit.service ]] || is_new=yes
  install -D -m 644 "$source_directory/$unit.service" /etc/systemd/system/$unit.service
  command -v systemctl >/dev/null || return 0
  [[ $is_new == no ]] || systemctl enable --quiet $unit
  systemctl is-enabled --quiet $unit || return 0
  if has_systemd; then systemctl daemon-reload && systemctl restart $unit; fi
  echo "The dashboard is on port 8080. Its password is in $data/dashboard-password"
}

clean_up() {
  local directory
  for directory in "$program"/release-*; do
    [[ $directory -ef $program/current ]] || rm -rf "$directory"
  done
  rm -rf "$scratch"
}

for option; do
  case $option in
    --no-broker) with_broker=no ;;
    --no-dashboard) with_dashboard=no ;;
    -h | --help) sed -n '2,8s/^# \?//p' "$0"; exit ;;
    *) fail "unknown option $option. See: $0 --help" ;;
  esac
done
((EUID == 0)) || fail "this needs root. Run: sudo $0"
command -v dpkg >/dev/null || fail "this is for Raspberry Pi OS and Debian."
exec 9>/run/fieldcast-install.lock
flock --nonblock 9 || fail "another install is running."
scratch=$(mktemp -d)
trap clean_up EXIT
cd "$scratch"
# shellcheck source=/dev/null
target=$(. /etc/os-release && echo "${VERSION_CODENAME:-}")-$(dpkg --print-architecture)

is_bundle || apt_install python3
python3 -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' ||
  fail "the gateway needs python3, 3.11 to 3.14. Raspberry Pi OS has it from Bookworm on."
echo "Installing fieldcast for $target"
build_release
prepare_data
verify_release
[[ $with_broker == no ]] || install_broker
switch_to_release
# After the switch, because the new broker settings are safe only with the new daemon.
[[ $with_broker == no ]] || upgrade_broker
if [[ $with_dashboard == yes ]]; then
  install_dashboard
elif has_systemd && systemctl is-active --quiet fieldcast-dashboard; then
  systemctl restart fieldcast-dashboard  # its release directory is about to be deleted
fi
echo "Installed. Put your site in $data/gateway.toml, then run: sudo fieldcast-edge check"
