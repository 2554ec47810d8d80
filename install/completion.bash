# Completion of opscope's commands for bash. It works without the bash-completion package too.
# shellcheck shell=bash

# @offers@

_opscope() {
	local words=() starts=() rest=${COMP_LINE:0:COMP_POINT} i piece offer cut kind

	# Joins the words that readline split at = and :, without their quotes.
	for ((i = 0; i <= COMP_CWORD; i++)); do
		((i == 0)) || [[ $rest == [[:space:]]* ]] && words+=('') starts+=("$i")
		rest=${rest#"${rest%%[![:space:]]*}"}
		piece=${COMP_WORDS[i]}
		((i < COMP_CWORD)) || piece=$rest
		words[-1]+=${piece//[\"\']/}
		rest=${rest:${#piece}}
	done
	# Readline replaces only $2, the end of the word.
	cut=$((${#words[-1]} - ${#2}))

	COMPREPLY=()
	while IFS=$'\t' read -r offer _; do
		case $offer in
		:files\ * | :folders\ *)
			[[ $offer == :files* ]] && kind=default || kind=dirnames
			compopt -o "$kind"
			;;
		:command\ *)
			i=${starts[${offer#* }]}
			if declare -F _command_offset >/dev/null; then
				_command_offset "$i"
			elif ((i == COMP_CWORD)) && [[ $2 != */* ]]; then
				mapfile -t COMPREPLY < <(compgen -c -- "$2")
			else
				compopt -o default
			fi
			return
			;;
		*) COMPREPLY+=("${offer:cut}") ;;
		esac
	done < <(_opscope_offer "${words[@]}")
	[[ ${#COMPREPLY[@]} != 1 || ${COMPREPLY[0]} != *= ]] || compopt -o nospace
}

complete -F _opscope @commands@
