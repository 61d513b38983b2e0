#!/bin/sh
case $([ -f "$0" ] && { IFS= read -r line <"$0"; printf %s "$line"; }) in '#!/bin/sh') ;; '#!/bin/sh'?) echo "error: $0 is altered: its line ends became CRLF. Copy it again, in binary mode." >&2; exit 3 ;; ?*'#!/bin/sh'*) echo "error: $0 is altered: it was saved as text. Copy it again." >&2; exit 3 ;; *) echo "error: a bundle reads itself, so it cannot be piped. Save it, then run: sh FILE" >&2; exit 2 ;; esac # sdkpack bundle
case $(head -c @header_bytes@ <"$0" | tail -n +4 | sha256sum) in @header_sha256@*) ;; '') echo "error: this needs head, tail and sha256sum" >&2; exit 1 ;; *) echo "error: $0 is truncated or altered in its header. Copy it again." >&2; exit 3 ;; esac
# A script of @header_bytes@ bytes, then data. The lines above check the script; it checks the rest.
@variables@
set -u
self=$0 json='' verify='' prefix='' key='' folders='' seen='' work='' last='' nl='
'

usage() {
  cat <<EOF
sdkpack $kind of $sdk $version for $platform, volume $volume of $volumes

usage: sh FILE --prefix DIR [OPTIONS]

  --prefix DIR          install here; DIR/bin/sdkctl manages it
  --components LIST     only these and what they need, or all
  --dry-run             say what would happen
  --list                show what this holds
  --verify              check this file alone
  --repair              mend the prefix
  --extract DIR         write the SBOM, and channel or tree
  --volumes DIR         another folder of volumes
  --require-signer KEY  refuse files unless KEY signed them
  --allow-older         accept an older signed bundle
  --json                print JSON
  -v, -q                say more, or less
EOF
}

fail() {
  printf 'error: %s\n' "$2" >&2
  if [ -n "$json" ]; then
    text=$(printf %s "$2" | tr -c ' -~' ' ' | sed 's/[\\"]/\\&/g')
    printf '{"error": "%s", "hint": "", "exit_status": %s}\n' "$text" "$1"
  fi
  exit "$1"
}

value() { head -c @header_bytes@ <"$1" | LC_ALL=C sed -n "s/^$2=//p" | head -n 1; }
body() { tail -c +$((@header_bytes@ + 1 + ${2-0})) <"$1" 2>/dev/null; }
hash() { sha256sum | head -c 64; }

# Prints what is wrong with the file $1 as volume $2.
problem() {
  size=$(($(wc -c <"$1"))) expected=$((stream_size - ($2 - 1) * share))
  expected=$((@header_bytes@ + (expected < share ? expected : share)))
  if [ "$size" -ge @header_bytes@ ] && [ "$(value "$1" index_sha256)$(value "$1" share)" != "$index_sha256$share" ]; then
    why='foreign or altered: it is not of this set'
  elif [ "$size" -ge @header_bytes@ ] && [ "$(value "$1" volume)" != "$2" ]; then
    why="misnamed: it holds volume $(value "$1" volume)"
  elif [ "$size" != "$expected" ]; then
    [ "$size" -lt "$expected" ] && why=truncated || why=altered
    why="$why: $size of $expected bytes"
  elif [ -n "$body_sha256" ] && [ "$(body "$1" | hash)" != "$(value "$1" body_sha256)" ]; then
    why='altered: it fails its hash'
  else
    return
  fi
  printf '%s is %s' "$1" "$why"
}

# Sets $file to volume $1; fails if there is none.
locate() {
  file=$self
  [ "$volume" = "$1" ] && return
  eval "file=\${volume_$1-}"
  [ -n "$file" ] && return
  name=${self##*/}
  name=$(printf '%s.%03d-of-%03d%s' "${name%.???-[oO][fF]-*}" "$1" "$volumes" "${name##*-[oO][fF]-???}")
  case $self in *.???-[oO][fF]-*) ;; *) name="volume $1" ;; esac
  rest=${self%/*}$nl$folders
  while [ -n "$rest" ]; do
    file=${rest%%"$nl"*}/$name rest=${rest#*"$nl"}
    [ -f "$file" ] && return
  done
  return 1
}

# Media rename files, so this finds volumes by their headers. A sound copy wins.
survey() {
  rest=${self%/*}$nl$folders
  while [ -n "$rest" ]; do
    for file in "${rest%%"$nl"*}"/*; do
      [ -f "$file" ] && [ -r "$file" ] && [ "$(value "$file" index_sha256)" = "$index_sha256" ] || continue
      number=$(value "$file" volume)
      case $number in '' | 0* | *[!0-9]*) continue ;; esac
      eval "seen=\${volume_$number-}"
      [ -n "$seen" ] && [ -n "$(problem "$file" "$number")" ] || eval "volume_$number=\$file"
    done
    rest=${rest#*"$nl"}
  done
}

# For what this script does with no runtime: fails unless a key in the file $1 signed this one.
require_signer() {
  command -v ssh-keygen >/dev/null || fail 1 "signatures need ssh-keygen, which is not on PATH"
  keys=$(tr -d '\r\000\273\277\357\376\377' <"$1" | sed '/^ *[^ ]*  *AAAA/s/^/sdkpack /')
  case $keys in *AAAA*) why='' ;; *) fail 2 "$1 holds no public key" ;; esac
  for file in "$self.sig" "${self%/*}"/*.[sS][iI][gG]*; do
    name=$(printf '%s\n' "$keys" | ssh-keygen -Y find-principals -s "$file" -f /dev/stdin 2>&1) || { why=${why:-$name}; continue; }
    printf '%s\n' "$keys" | ssh-keygen -Y verify -n sdkpack -I "${name%%"$nl"*}" -s "$file" -f /dev/fd/3 3<&0 <"$self" >/dev/null 2>&1 && return
  done
  fail 3 "$self has no matching signature by a key in $1${why:+ (${why%%"$nl"*})}. Its .sig file must lie beside it."
}

# Prints $2 bytes of the stream, from the offset $1.
span() {
  number=$(($1 / share + 1)) skip=$(($1 % share))
  while [ $(((number - 1) * share)) -lt $(($1 + $2)) ] && locate "$number"; do
    body "$file" "$skip"
    number=$((number + 1)) skip=0
  done | head -c "$2"
}

# Sets $found to what is wrong with each volume; fails if there is anything.
is_sound() {
  found='' number=1
  while [ "$number" -le "$volumes" ]; do
    if locate "$number"; then text=$(problem "$file" "$number"); else text="$name is missing"; fi
    found=$found${text:+${found:+$nl  }$text} number=$((number + 1))
  done
  [ -z "$found" ]
}

# Names every bad volume, for when there is no runtime to do it. $1 is what failed its hash.
diagnose() {
  is_sound
  fail 3 "${found:-$self is altered: its $1 fails its hash}. Copy it again.${found:+ Volumes must be readable; --volumes adds a folder.}"
}

for word; do
  case $last in --prefix) prefix=$word ;; --require-signer) key=$word ;; --volumes) folders=$folders$word$nl ;; esac
  case $word in
  -h | --help) usage; exit 0 ;;
  --json) json=1 ;;
  --verify) verify=1 ;;
  --require-signer=*) key=${word#*=} ;;
  --prefix=*) prefix=${word#*=} ;;
  --volumes=*) folders=$folders${word#*=}$nl ;;
  esac
  last=$word
done
[ $# -gt 0 ] || { usage >&2; exit 2; }
if [ -L "$self" ] && [ "$volumes" -gt 1 ]; then self=$(readlink -f -- "$self"); fi
case $self in /* | ./*) ;; *) self=./$self ;; esac

# The sdkctl of 0.1 would list a patch unchecked.
if [ "$kind" = patch ] || [ "$verify$((volumes > 1))" = 11 ]; then
  [ -z "$key" ] || require_signer "$key"
  key=$prefix/.sdkpack/allowed_signers
  [ ! -e "$key" ] || require_signer "$key"
fi

if [ -n "$verify" ] && [ "$volumes$kind" != 1bundle ]; then
  text=$(problem "$self" "$volume")
  [ -z "$text" ] || fail 3 "$text. Copy it again."
  if [ -n "$json" ]; then echo '{"ok": true}'; else echo "volume $volume of $volumes is sound"; fi
  exit 0
fi

# Only a patch:
list='' view=s
for word; do
  case $word in --list) list=1 ;; -v | --verbose) view=v ;; esac
done

# The listing is data: each line starts with the letter of its view.
if [ -n "$list" ]; then
  listing() { span "$list_start" "$list_size"; }
  has_listing() { is_sound && [ "$(listing | hash)" = "$list_sha256" ]; }
  has_listing || { [ "$volumes" -gt 1 ] && survey && has_listing; } || diagnose listing
  command -v gzip >/dev/null || fail 1 "--list needs gzip, which is not on PATH"
  [ -z "$json" ] || { view=j; printf '{\n  "volumes": %s,\n' "$volumes"; }
  listing | gzip -dc | LC_ALL=C sed -n "s/^$view//p"
  exit
fi

[ -n "$prefix" ] || fail 2 "a patch needs --prefix DIR"
case $(tail -n 1 2>/dev/null <"$prefix/bin/sdkctl") in
exec*'"$@"') ;;
*) fail 3 "wrong base: $prefix has no sound bin/sdkctl. Install or --repair with a bundle first." ;;
esac
case $prefix in /*) ;; *) prefix=./$prefix ;; esac
# The sdkctl of 0.1 would refuse these.
for word; do
  shift
  case $word in
  -[vq] | --verbose | --quiet) case $(sh "$prefix/bin/sdkctl" install --help 2>&1) in *--quiet*) ;; *) continue ;; esac ;;
  esac
  set -- "$@" "$word"
done
exec sh "$prefix/bin/sdkctl" install "$self" "$@"
# End.

# Only a bundle:
runtime() { span 0 "$runtime_size"; }
has_runtime() { [ "$(runtime | hash)" = "$runtime_sha256" ]; }
has_runtime || { [ "$volumes" -gt 1 ] && survey && has_runtime; } || diagnose runtime
case $(uname -m) in x86_64) host=linux-64 ;; *) host=linux-$(uname -m) ;; esac
[ "$host" = "$platform" ] || fail 1 "this is for $platform, but the host is $host. Build with that --platform."

# The runtime needs a folder with room that is not mounted noexec.
near=$prefix
while [ -n "$near" ] && [ ! -d "$near" ]; do
  case $near in ?*/*) near=${near%/*} ;; /*) near=/ ;; *) near=. ;; esac
done
trap '[ -z "$work" ] || rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP
started=''
for folder in "${TMPDIR-/tmp}" "$near" "${HOME-}" /var/tmp /dev/shm .; do
  case $folder in '') continue ;; /*) ;; *) folder=./$folder ;; esac
  work=$(mktemp -d "$folder/.sdkpack-run-XXXXXX" 2>/dev/null) || continue
  if { runtime | gzip -dc | tar -xmf - -C "$work"; } 2>/dev/null && [ -x "$work/bin/python" ]; then
    started=$("$work/bin/python" -I -S -c 'print("yes")' 2>&1)
    [ "$started" = yes ] && break
  fi
  rm -rf "$work"
  work=''
done
[ -n "$work" ] || fail 1 "the runtime starts nowhere${started:+ ($started)}. It needs tar, gzip, glibc 2.17, and 30 MB in TMPDIR or the prefix on a disk that is not full or noexec."

# In the background, so that a signal to this script reaches the installer at once.
"$work/bin/python" -I -S -B -m sdkpack.installer bundle "$self" "$@" &
child=$!
trap 'kill "$child" 2>/dev/null; wait "$child"; exit 130' INT TERM HUP
wait "$child"
exit
# End.
