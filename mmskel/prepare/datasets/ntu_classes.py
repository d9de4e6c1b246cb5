"""Short names for the actions A001 to A120 of NTU RGB+D. The first 60 are those of NTU60."""

_NAMES = """
drink water, eat, brush teeth, brush hair, drop, pick up, throw, sit down, stand up, clap,
read, write, tear paper, put on jacket, take off jacket, put on shoe, take off shoe, put on glasses,
take off glasses, put on hat, take off hat, cheer, wave hand, kick something, reach into pocket, hop, jump,
phone call, use phone or tablet, type, point at something, take selfie, check watch, rub hands, nod or bow,
shake head, wipe face, salute, palms together, cross hands, sneeze or cough, stagger, fall, headache,
chest pain, back pain, neck pain, nausea, fan self, punch or slap person, kick person, push person, pat on back,
point at person, hug, give object, touch person's pocket, shake hands, walk towards, walk apart,
put on headphones, take off headphones, shoot at basket, bounce ball, swing tennis bat, juggle table tennis ball,
hush, flick hair, thumb up, thumb down, OK sign, victory sign, staple book, count money, cut nails, cut paper,
snap fingers, open bottle, sniff, squat, toss coin, fold paper, ball up paper, play magic cube, cream on face,
cream on hand, put on bag, take off bag, put into bag, take out of bag, open box, move heavy object, shake fist,
throw up hat, hands up, cross arms, arm circles, arm swings, run on the spot, butt kicks, cross toe touch,
side kick, yawn, stretch, blow nose, hit with object, wield knife, knock over, grab person's things,
shoot with gun, step on foot, high five, cheers and drink, carry together, photograph person, follow, whisper,
exchange things, support person, rock-paper-scissors
"""
NTU_CLASSES = [name.strip() for name in _NAMES.split(",")]
