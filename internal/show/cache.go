package show

import (
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/quota"
)

var predictions = map[quota.Prediction]wire.Prediction{
	quota.RightWarm: wire.RightWarm,
	quota.WrongWarm: wire.WrongWarm,
	quota.RightCold: wire.RightCold,
	quota.WrongCold: wire.WrongCold,
}

// Prediction names the outcome of a cache prediction. It is empty if there was none.
func Prediction(p quota.Prediction) wire.Prediction { return predictions[p] }
