#compdef @commands@
# Completion of opscope's commands for zsh.

# @offers@

_opscope_offer_in_sh() {
	emulate -L sh
	_opscope_offer "$@"
}

_opscope() {
	local offer head name
	local -a whole open

	for offer in ${(f)"$(_opscope_offer_in_sh "${(@Q)words[1,CURRENT-1]}" "$PREFIX")"}; do
		case $offer in
		:files\ * | :folders\ *)
			head=${offer#* }
			compset -p $#head
			if [[ $offer == :files* ]]; then _files; else _files -/; fi
			return
			;;
		:command\ *)
			shift ${offer#* } words
			((CURRENT -= ${offer#* }))
			_normal
			return
			;;
		esac
		name=${offer%%$'\t'*}
		offer=${name//:/\\:}${${offer#*$'\t'}:+:${offer#*$'\t'}}
		if [[ $name == *= ]]; then open+=($offer); else whole+=($offer); fi
	done
	_describe choice whole -- open -S ''
}

_opscope "$@"
