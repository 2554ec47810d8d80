# What bash and zsh share, in the language that they share. Every name comes from the commands
# themselves, so new options, events and plug-ins are completed without a change here.
# shellcheck shell=bash disable=SC2016

# Runs a command of the installation that $op_command belongs to.
_opscope_ask() {
	local name=$1

	shift
	case $op_command in */*) name=${op_command%/*}/$name ;; esac
	LC_ALL=C "$name" ${op_plugins:+"--ext-path=$op_plugins"} "$@" 2>/dev/null </dev/null
}

# Turns --help into lines of LETTER;NAME;VALUE;TEXT. VALUE is "=WHAT", "[=WHAT]" or empty.
_opscope_options() {
	awk '
		function end_row() { if (row) print row; row = "" }
		match($0, /^  (-.,|   ) --[^ ]+/) {
			end_row()
			name = substr($0, 7, RLENGTH - 6)
			text = substr($0, RLENGTH + 1)
			sub(/^ +/, "", text)
			value = ""
			if (match(name, /\[?=/)) {
				value = substr(name, RSTART)
				name = substr(name, 1, RSTART - 1)
			}
			row = (/^  -/ ? substr($0, 3, 2) : "") ";" name ";" value ";" text
			next
		}
		row && sub(/^   +/, " ") { row = row $0; next }
		{ end_row() }
		END { end_row() }'
}

# The row of the option that a word names. In a cluster, the last letter counts.
_opscope_row() {
	printf '%s\n' "$op_options" | OP_WORD=$1 awk -F';' '
		BEGIN {
			word = ENVIRON["OP_WORD"]
			if (word ~ /^-[a-zA-Z]+$/ && length(word) <= 4)
				word = "-" substr(word, length(word))
		}
		$1 == word || $2 == word { print; exit }'
}

# Of lines with a name and maybe a text, passes those that continue $op_word after its head, $1.
_opscope_match() {
	OP_HEAD=$1 OP_WORD=$op_word awk '
		NF && !seen[$1]++ {
			name = ENVIRON["OP_HEAD"] $1
			sub(/^ *[^ ]+ */, "")
			if (substr(name, 1, length(ENVIRON["OP_WORD"])) == ENVIRON["OP_WORD"])
				print name "\t" $0
		}'
}

_opscope_events() {
	_opscope_ask @command:ophelp@ --list-names
}

# The names that --view=help and its like print.
_opscope_listed() {
	_opscope_ask "${op_command##*/}" "$1=help" | grep '^  [^ ]'
}

# The choices in a help text such as "keep apart by: none, thread or cpu".
_opscope_choices() {
	printf '%s\n' "$1" | awk 'match($0, /(^|: )[a-z-]+(, [a-z-]+)+( or [a-z-]+)?/) {
		$0 = substr($0, RSTART, RLENGTH)
		gsub(/^: |, | or /, "\n")
		print
	}'
}

# Offers values for the option of row $1, after the head $2.
_opscope_values() {
	local name what text head=$2

	IFS=';' read -r _ name what text <<<"$1"
	what=${what#*=}
	what=${what%]}
	case $what in
	FILE*) echo ":files $head" && return ;;
	DIR* | PATH*) echo ":folders $head" && return ;;
	esac
	case $name in --*-path | --*-dirs) echo ":folders $head" && return ;; esac

	case $op_word in *,*) head=${op_word%,*}, ;; esac
	case $name:$what:$text in
	--event:* | --events:* | *:SPEC:*) _opscope_events ;;
	--ext-feature:* | --ext-help:* | --attach:* | --detach:* | --print-env:*)
		_opscope_ask @command:oprofiled@ --list-ext-opt
		;;
	*"'help' lists"*) _opscope_listed "$name" ;;
	*"'list' names"*) _opscope_ask "${op_command##*/}" "$name=list" ;;
	*:PID:* | *:PIDS:*) ps -e -o pid= -o comm= 2>/dev/null ;;
	*:GROUP:*) getent group | cut -d: -f1 ;;
	*:LIST:* | *:MODE:* | *:FORMAT:*) _opscope_choices "$text" ;;
	*) case $what in *'|'*) printf '%s\n' "$what" | tr '|' '\n' ;; esac ;;
	esac | _opscope_match "$head"
}

# _opscope_offer COMMAND WORD...: the last word is the one to complete. Prints either lines of a
# whole word, a tab and a text, or one of these:
#   :files HEAD, :folders HEAD   the word is a path after this head
#   :command N                   another command's line starts at the Nth word
_opscope_offer() {
	local op_command=$1 op_word op_options op_plugins='' help row='' position=0 ended=''

	shift
	case $op_command in \~/*) op_command=$HOME/${op_command#*/} ;; esac
	help=$(_opscope_ask "${op_command##*/}" --help)
	op_options=$(printf '%s\n' "$help" | _opscope_options)
	help=$(printf '%s\n' "$help" | grep '^Usage:')

	# $row is the option whose value comes next.
	for op_word; do
		position=$((position + 1))
		if [ -n "$row" ]; then
			[ "$position" != $# ] || _opscope_values "$row" ''
			[ "$position" != $# ] || return 0
			case $row in *';--ext-path;'*) op_plugins=$op_word ;; esac
			row=
			continue
		fi
		case $ended$op_word in
		-*) ;;
		*) case $help in *COMMAND*) echo ":command $position" && return ;; esac ;;
		esac
		[ "$position" != $# ] || break
		case $ended$op_word in
		--) ended=yes ;;
		--ext-path=*) op_plugins=${op_word#*=} ;;
		-*=*) ;;
		-*) row=$(_opscope_row "$op_word" | grep '^[^;]*;[^;]*;=') ;;
		esac
	done

	case $help in *'[EVENT]'*) help=events ;; *) help=files ;; esac
	case $ended$op_word in
	--*=*)
		row=$(_opscope_row "${op_word%%=*}")
		[ -z "$row" ] || _opscope_values "$row" "${op_word%%=*}="
		;;
	-*)
		printf '%s\n' "$op_options" | sed 's/^[^;]*;//; s/;=[^;]*;/= /; s/;[^;]*;/ /' |
			_opscope_match ''
		;;
	event:*) _opscope_events | _opscope_match event: ;;
	*) if [ "$help" = events ]; then _opscope_events | _opscope_match ''; else echo ':files '; fi ;;
	esac
}
