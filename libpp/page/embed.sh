#!/bin/sh
# embed.sh MARKUP FILE...: prints a C file that holds the page, all but its data.
# The .css and the .js files take the places of the markup's lines @STYLES@ and @SCRIPTS@, and
# their hashes go into its Content-Security-Policy.
set -eu

markup=$1
shift

join() {
	suffix=$1
	shift
	for file; do
		[ "${file##*.}" != "$suffix" ] || cat "$file"
	done
}

page=$(
	while IFS= read -r line; do
		case $line in
		@STYLES@) join css "$@" ;;
		@SCRIPTS@) join js "$@" ;;
		*) printf '%s\n' "$line" ;;
		esac
	done <"$markup"
)

# Of all that is between the lines <$1> and </$1>, from the line end on.
hash_of() {
	hex=$(printf '%s\n' "$page" | sed -n "/^<$1>\$/,/^<\/$1>\$/{s/^<$1>\$//;/^<\/$1>\$/!p;}" |
		sha256sum | cut -c1-64 | sed 's/../\\x&/g')
	echo "sha256-$(env printf "$hex" | base64)"
}

echo "/* Made by embed.sh. */"
echo "const unsigned char pp_page_template[] = {"
printf '%s\n' "$page" | sed "s|@STYLE_HASH@|$(hash_of style)|; s|@SCRIPT_HASH@|$(hash_of script)|" |
	od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g'
echo "0 };"
