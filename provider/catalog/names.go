package catalog

import (
	"cmp"
	"iter"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// pattern matches names in lower case. It is a regular expression, or else text in which * stands for anything.
type pattern struct {
	text       string
	expression *regexp.Regexp
}

func (p pattern) isExact() bool { return p.expression == nil && !strings.Contains(p.text, "*") }

func (p pattern) matches(name string) bool {
	if p.expression != nil {
		return p.expression.MatchString(name)
	}
	part, rest, more := strings.Cut(p.text, "*")
	name, ok := strings.CutPrefix(name, part)
	if !more {
		return ok && name == ""
	}
	for ok {
		part, rest, more = strings.Cut(rest, "*")
		if !more {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

func matchesAny(patterns []pattern, name string) bool {
	return slices.ContainsFunc(patterns, func(p pattern) bool { return p.matches(name) })
}

// sellerOf returns who bills a target, and the region that its address implies. A known host wins over the name of the
// provider, which may stand only for a format.
func (c *Catalog) sellerOf(target Target) (_ *seller, region string) {
	if address, err := url.Parse(target.BaseURL); err == nil && address.Host != "" {
		host := strings.TrimSuffix(strings.ToLower(address.Hostname()), ".")
		for _, name := range slices.Sorted(maps.Keys(c.sellers)) {
			s := c.sellers[name]
			if matchesAny(s.regionalHosts, host) {
				region, _, _ = strings.Cut(host, ".")
				return s, region
			}
			if matchesAny(s.hosts, host) {
				return s, ""
			}
		}
	}
	return cmp.Or(c.sellers[target.Provider], c.sellers[anySeller]), ""
}

var (
	compactDate = regexp.MustCompile(`-(20\d\d)(\d\d)(\d\d)(-|:|$)`)
	finalDate   = regexp.MustCompile(`[-@]20\d\d-?\d\d-?\d\d$`)
)

// find returns a model that a seller or one of its fallbacks lists. The model is nil if none does.
func (c *Catalog) find(s *seller, name string) offer {
	name = strings.TrimSuffix(strings.ToLower(name), "@default") // Vertex may give the version so.
	bare := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSuffix(name, "[1m]"), "models/"), s.name+"/")
	if strings.HasPrefix(bare, "arn:") { // One of Bedrock's ARNs may end with the id of a model.
		bare = bare[strings.LastIndexByte(bare, '/')+1:]
	}
	dashed, undated := compactDate.ReplaceAllString(bare, "-$1-$2-$3$4"), finalDate.ReplaceAllString(bare, "")
	for _, spelling := range slices.Compact([]string{name, bare, dashed, undated}) {
		for _, sellerName := range slices.Concat([]string{s.name}, s.fallback) {
			lister := c.sellers[sellerName]
			if m := lister.find(spelling); m != nil {
				return offer{c, lister, m}
			}
		}
	}
	return offer{c, s, nil}
}

// matching yields each name and exact alias, at a seller or its fallbacks, that one of a policy's patterns matches.
// Such a pattern is a name, or a prefix with a star.
func (c *Catalog) matching(s *seller, patterns []string) iter.Seq2[string, offer] {
	return func(yield func(string, offer) bool) {
		for _, sellerName := range slices.Concat([]string{s.name}, s.fallback) {
			lister := c.sellers[sellerName]
			for name, m := range lister.byName {
				matches := func(pattern string) bool {
					prefix, hasStar := strings.CutSuffix(pattern, "*")
					return name == pattern || hasStar && strings.HasPrefix(name, prefix)
				}
				if slices.ContainsFunc(patterns, matches) && !yield(name, offer{c, lister, m}) {
					return
				}
			}
		}
	}
}

// Matching returns, in order, the models that the catalog lists for a target whose Model is a prefix with a star.
func (c *Catalog) Matching(target Target) (models []string) {
	s, _ := c.sellerOf(target)
	if s.name == anySeller {
		return nil
	}
	for _, o := range c.matching(s, []string{strings.ToLower(target.Model)}) {
		models = append(models, o.model.id)
	}
	slices.Sort(models)
	return slices.Compact(models)
}

// find returns the model with exactly this name, or else the first whose patterns match it.
func (s *seller) find(name string) *model {
	if m := s.byName[name]; m != nil {
		return m
	}
	for _, m := range s.models {
		if matchesAny(m.names, name) && !matchesAny(m.exceptNames, name) {
			return m
		}
	}
	return nil
}

// index fills byName. Of two models with one name, the earlier has it.
func (s *seller) index() {
	s.byName = make(map[string]*model, len(s.models))
	for _, m := range slices.Backward(s.models) {
		s.byName[m.id] = m
		for _, name := range m.names {
			if name.isExact() {
				s.byName[name.text] = m
			}
		}
	}
}

// isShortFor reports whether a reply's name for a model is the target's without a cloud's prefix or suffix. Bedrock
// answers for "global.anthropic.claude-opus-5-v1:0" as "claude-opus-5", which alone would mean its regional price.
func isShortFor(short, full string) bool {
	_, rest, found := strings.Cut("."+full, "."+short)
	return found && (rest == "" || strings.HasPrefix(rest, ":") || strings.HasPrefix(rest, "-v1"))
}
