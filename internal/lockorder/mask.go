package lockorder

import "strings"

// Mask returns text with a star in place of each id or number, so that
// "account/7" and "account/42" both become "account/*".
func Mask(text string) string { return string(appendMasked(nil, text)) }

// MaskName is Mask for the name of a session. A number at its end is always an id, and so
// is what Kubernetes adds to make the name of a pod: "-7d9f8b6c5-x2x4z".
func MaskName(name string) string {
	const suffixLength, minHash, maxHash = 5, 6, 10
	var plain []byte
	afterHash := false
	for i, piece := range strings.Split(name, "-") {
		word := piece[:leading(piece, isAlphanumeric)]
		random := leading(word, isPodLetter) == len(word)
		isHash := len(word) >= minHash && len(word) <= maxHash && (random || leading(word, isHex) == len(word) && len(word) >= 8)
		if i > 0 {
			plain = append(plain, '-')
		}
		if i > 0 && (isHash || len(word) == suffixLength && (random || afterHash)) {
			plain, piece = append(plain, '0'), piece[len(word):]
		}
		plain, afterHash = append(plain, piece...), isHash
	}
	masked := Mask(string(plain))
	if stem := stemLength(masked); stem > 0 {
		return masked[:stem] + "*"
	}
	return masked
}

// isPodLetter leaves out the vowels, as Kubernetes does so as to spell no word.
func isPodLetter(c byte) bool {
	return isDigit(c) || 'a' <= c && c <= 'z' && strings.IndexByte("aeiouy", c) < 0
}

func appendMasked(out []byte, text string) []byte {
	start := len(out)
	mayHaveEmail := strings.Contains(text, "@")
	for i := 0; i < len(text); {
		if !isAlphanumeric(text[i]) {
			out = append(out, text[i])
			i++
			continue
		}
		length, kept := uuidLength(text[i:]), 0
		if length == 0 && mayHaveEmail {
			length = emailLength(text[i:])
		}
		if length == 0 {
			length = leading(text[i:], isAlphanumeric)
			kept = keptOf(text[i:i+length], i+length < len(text) && isMajor(text[i+length]))
		}
		out = append(out, text[i:i+kept]...)
		if kept < length {
			out = appendStar(out, start)
		}
		i += length
	}
	return out
}

// appendStar makes one star of an id in several parts, such as a date or an address.
func appendStar(out []byte, start int) []byte {
	if n := len(out); n-start >= 2 && out[n-2] == '*' && strings.IndexByte("-_.:", out[n-1]) >= 0 {
		return out[:n-1]
	}
	return append(out, '*')
}

// keptOf returns how much of a word is no id: all of "facade", "s3" and "k8s", the first
// six bytes of "worker12", and none of "7", "9f3a" or "01J9ZQ4X". A word that heads
// a further part, as in "oauth2/token", keeps a short number.
func keptOf(word string, heads bool) int {
	letters := leading(word, isLetter)
	digits := leading(word[letters:], isDigit)
	tail := word[letters+digits:]
	hex := leading(word, isHex) == len(word)
	switch {
	case letters == 0, looksRandom(word[:letters]):
		return 0
	case hex && (len(word) >= 8 || digits > 0 && len(word) >= 6 || tail != "" && len(word) >= 4):
		return 0
	case tail != "" && (len(word) > 5 || leading(tail, isLetter) < len(tail)):
		return 0
	case tail == "" && (digits > 3 || letters >= minStem && !heads):
		return letters
	}
	return len(word)
}

// minStem is how many letters make a word that a number can count, unlike the "s" of "s3".
const minStem = 3

// looksRandom reports whether letters change case more often than words in camel case do.
func looksRandom(letters string) bool {
	rises := 0
	for i := 1; i < len(letters); i++ {
		if letters[i-1] >= 'a' && letters[i] < 'a' {
			rises++
		}
	}
	return rises >= 3 && 5*rises > len(letters)
}

func uuidLength(text string) int {
	const form = "00000000-0000-0000-0000-000000000000"
	if len(text) < len(form) {
		return 0
	}
	for i := range len(form) {
		if form[i] == '-' && text[i] != '-' || form[i] != '-' && !isHex(text[i]) {
			return 0
		}
	}
	return len(form)
}

func emailLength(text string) int {
	const maxLocalPart = 64
	inAddress := func(c byte) bool { return isAlphanumeric(c) || strings.IndexByte("._+-", c) >= 0 }
	local := leading(text[:min(len(text), maxLocalPart)], inAddress)
	if local == len(text) || text[local] != '@' {
		return 0
	}
	domain := text[local+1:]
	domain = domain[:leading(domain, inAddress)]
	if !strings.Contains(domain, ".") {
		return 0
	}
	return local + 1 + len(domain)
}

// leading returns how many bytes at the start of text pass test.
func leading(text string, test func(byte) bool) int {
	i := 0
	for i < len(text) && test(text[i]) {
		i++
	}
	return i
}

func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isLetter(c byte) bool       { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isHex(c byte) bool          { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }
func isAlphanumeric(c byte) bool { return isDigit(c) || isLetter(c) }
